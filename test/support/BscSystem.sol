// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

// The least that Parlia asks of BSC's system contracts. bsc-genesis.mjs appends the constants VALIDATOR and VOTE_KEY.
// They are code, not storage, because a replay of traces cannot see what the genesis stored.

contract ValidatorSet {
    uint256 public deposits;
    mapping(address => uint256) public incoming;

    /// The last transaction of each block that earned fees.
    function deposit(address validator) external payable {
        uint256 share = msg.value / 16;
        deposits += 1;
        incoming[validator] += msg.value - share;
        (bool paid,) = address(0x1002).call{value: share}("");
        require(paid);
    }

    function getMiningValidators() external pure returns (address[] memory validators, bytes[] memory voteKeys) {
        validators = new address[](1);
        voteKeys = new bytes[](1);
        validators[0] = address(bytes20(VALIDATOR));
        voteKeys[0] = VOTE_KEY;
    }

    function getTurnLength() external pure returns (uint256) {
        return 1;
    }

    /// Takes init, distributeFinalityReward and updateValidatorSetV2.
    fallback() external {}
}

contract StakeHub {
    function getValidatorElectionInfo(uint256, uint256)
        external
        pure
        returns (address[] memory validators, uint256[] memory powers, bytes[] memory voteKeys, uint256 total)
    {}

    function maxElectedValidators() external pure returns (uint256) {
        return 1;
    }

    /// Takes initialize.
    fallback() external {}
}
