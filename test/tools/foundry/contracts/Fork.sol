// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

interface Vm {
    function envAddress(string calldata name) external view returns (address);
    function envBytes32(string calldata name) external view returns (bytes32);
    function envUint(string calldata name) external view returns (uint256);
    function prank(address sender) external;
    function startBroadcast(address sender) external;
}

interface Token {
    function balanceOf(address holder) external view returns (uint256);
    function transfer(address to, uint256 value) external returns (bool);
}

Vm constant vm = Vm(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D);
address constant CONSOLE = 0x000000000000000000636F6e736F6c652e6c6f67;
address constant RECEIVER = 0x70997970C51812dc3A010C7d01b50e0d17dc79C8;

contract Empty {}

contract ForkTest {
    Token token;

    function setUp() public {
        token = Token(vm.envAddress("TOKEN"));
        for (uint256 count; count < 4; count++) new Empty();
    }

    function testTransfer() public {
        vm.prank(vm.envAddress("HOLDER"));
        token.transfer(RECEIVER, 7);
        require(token.balanceOf(RECEIVER) == 7);
        (bool logged,) = CONSOLE.staticcall(abi.encodeWithSignature("log(string)", "sent"));
        require(logged);
    }

    function testBlockHashes() public view {
        require(blockhash(block.number - 1) == vm.envBytes32("PARENT_HASH"));
        require(blockhash(vm.envUint("OLD_NUMBER")) == vm.envBytes32("OLD_HASH"));
    }
}

contract Pay {
    function run() public {
        Token token = Token(vm.envAddress("TOKEN"));
        vm.startBroadcast(vm.envAddress("HOLDER"));
        token.transfer(RECEIVER, 5);
    }
}
