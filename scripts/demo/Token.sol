// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

/// A small token for the demo and the tests.
/// anvil keeps a zero leaf in the storage trie for each slot that a transaction clears, or reads while it is unset,
/// and its roots then differ from a real chain's. So no balance here returns to zero, and no transfer is of zero.
contract Token {
    string public name = "Demo Token";
    uint256 public totalSupply = 1e27;
    mapping(address => uint256) public balanceOf;

    event Transfer(address indexed from, address indexed to, uint256 value);

    constructor() {
        balanceOf[msg.sender] = totalSupply;
        emit Transfer(address(0), msg.sender, totalSupply);
    }

    function transfer(address to, uint256 value) external returns (bool) {
        require(value > 0, "nothing to transfer");
        require(balanceOf[msg.sender] > value, "the sender must keep one unit");
        balanceOf[msg.sender] -= value;
        balanceOf[to] += value;
        emit Transfer(msg.sender, to, value);
        return true;
    }
}
