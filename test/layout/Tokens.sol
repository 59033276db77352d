// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

/// The ways in which tokens keep their balances.
abstract contract Token {
    uint256 public totalSupply;
    event Transfer(address indexed from, address indexed to, uint256 value);

    function balanceOf(address holder) public view virtual returns (uint256 value) {
        bytes32 slot = slotOf(holder);
        assembly { value := sload(slot) }
    }

    function set(address holder, uint256 value) internal virtual {
        bytes32 slot = slotOf(holder);
        assembly { sstore(slot, value) }
    }

    function slotOf(address holder) internal view virtual returns (bytes32) {
        return keccak256(abi.encode(holder, 51));
    }

    function mint(address[] calldata holders) external {
        for (uint256 i = 0; i < holders.length; i++) {
            uint256 value = 1e24 + i;
            set(holders[i], value);
            totalSupply += value;
            emit Transfer(address(0), holders[i], value);
        }
    }
}

contract Plain is Token {}

contract LikeVyper is Token {
    function slotOf(address holder) internal pure override returns (bytes32) {
        return keccak256(abi.encode(3, holder));
    }
}

contract LikeSolady is Token {
    function slotOf(address holder) internal pure override returns (bytes32) {
        return keccak256(abi.encodePacked(holder, uint96(0x87a211a2)));
    }
}

contract Namespaced is Token {
    uint256 constant AREA = 0x52c63247e1f47db19d5ce0460030c497f067ca4cebf71ba98eeadabe20bace00;

    function slotOf(address holder) internal pure override returns (bytes32) {
        uint256 area = AREA;
        return keccak256(abi.encode(holder, area + 2));
    }
}

contract Packed is Token {
    struct Holding { uint32 since; uint96 amount; bool frozen; }
    mapping(address => bool) banned;
    mapping(address => Holding) holdings;

    function balanceOf(address holder) public view override returns (uint256) {
        return banned[holder] ? 0 : holdings[holder].amount;
    }

    function set(address holder, uint256 value) internal override {
        holdings[holder] = Holding(7, uint96(value), true);
    }
}

contract Rebasing is Token {
    function balanceOf(address holder) public view override returns (uint256) {
        return super.balanceOf(holder) / 3;
    }
}

contract Favouring is Token {
    function balanceOf(address holder) public view override returns (uint256) {
        return holder == address(0x1001) ? 5 : super.balanceOf(holder);
    }
}

contract Proxy {
    fallback(bytes calldata input) external returns (bytes memory output) {
        address target;
        assembly { target := sload(0x1967) }
        bool ok;
        (ok, output) = target.delegatecall(input);
        require(ok);
    }
}
