// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

// A validator set that changes at the first epoch after the genesis. bsc-validators.mjs appends the constants ENTRIES,
// with an address and a vote key for each new validator, and TURN_LENGTH.

contract ValidatorSet {
    function getMiningValidators() external pure returns (address[] memory validators, bytes[] memory voteKeys) {
        bytes memory entries = ENTRIES;
        validators = new address[](entries.length / 68);
        voteKeys = new bytes[](validators.length);
        for (uint256 at = 0; at < validators.length; at++) {
            validators[at] = address(bytes20(slice(entries, at * 68, 20)));
            voteKeys[at] = slice(entries, at * 68 + 20, 48);
        }
    }

    function getTurnLength() external pure returns (uint256) {
        return TURN_LENGTH;
    }

    fallback() external payable {}

    function slice(bytes memory data, uint256 start, uint256 length) private pure returns (bytes memory part) {
        part = new bytes(length);
        for (uint256 at = 0; at < length; at++) part[at] = data[start + at];
    }
}
