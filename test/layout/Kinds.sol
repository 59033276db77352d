// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

type Tick is int24;

contract Base {
    uint64 private hidden = 11;
    function hidden1() external view returns (uint64) { return hidden; }
}

/// Every kind of thing that a layout can have. A getter for what `public` leaves out is named after its path.
contract Kinds is Base {
    enum Mode { Off, On, Auto }
    struct Point { int16 x; uint256 y; string note; }
    struct Pool { uint24 fee; address token; uint64[] times; mapping(address => int256) shares; }
    struct Node { uint32 weight; mapping(uint8 => Node) children; }

    uint64 private hidden = 22;
    bool public flag = true;
    int8 public small = -5;
    bytes3 public tag = 0x00ab00;
    Mode public mode = Mode.Auto;
    Tick public tick = Tick.wrap(-887272);
    address payable public owner = payable(address(0xa11ce));
    Base public other = Base(address(0xb0b));
    int256 public least = type(int256).min;
    uint256 public most = type(uint256).max;
    uint256 public unset;
    bytes32 public digest = keccak256("digest");
    function() external view returns (uint64) public callback = this.hidden1;
    string public empty;
    string public formula = "=1+1\x1b[2J";
    string public full = "exactly thirty-one bytes long..";
    string public spills = "exactly thirty-two bytes long...";
    string public story = unicode"a text that needs three slots, with ü and 字 in it, and then some more words";
    bytes public blob = hex"00ff00";
    Point public point;
    uint72[5] public packed = [1, 2, 0, 4, 5];
    int40[3][2] public grid;
    uint256[1000] public sparse;
    uint16[] public shorts;
    Point[] public points;
    uint256[][] public jagged;
    string[] public words;
    Pool[] public pools;
    Node public tree;
    mapping(address => uint256) public balances;
    mapping(address => mapping(address => uint256)) public allowed;
    mapping(int16 => mapping(bool => mapping(bytes4 => int8))) public deep;
    mapping(string => bytes) public byText;
    mapping(bytes => Point) public byBytes;
    mapping(uint256 => address[]) public lists;
    mapping(Tick => Mode) public byTick;
    mapping(Mode => uint128[3]) public byMode;

    constructor() {
        point = Point(-2, 3, "note");
        grid[1][2] = -9;
        sparse[777] = 7;
        for (uint16 i = 0; i < 17; i++) shorts.push(i);
        points.push(Point(1, 0, story));
        points.push(Point(-1, 8, ""));
        jagged.push();
        jagged.push([4, 5]);
        words.push(spills);
        pools.push();
        pools.push();
        pools[1].fee = 3000;
        pools[1].times.push(99);
        pools[1].shares[owner] = -1;
        tree.children[3].children[200].weight = 6;
        balances[owner] = 1e30;
        allowed[owner][address(other)] = 5;
        deep[-300][true][0x0000beef] = -1;
        byText['a "b", c]'] = bytes(story);
        byBytes[hex"c0ffee"] = Point(7, 7, "seven");
        lists[2 ** 255].push(owner);
        byTick[tick] = Mode.On;
        byMode[Mode.On][2] = 12;
    }

    function change() external {
        small = 6;
        shorts.pop();
        story = "short";
        allowed[owner][address(other)] = 0;
        balances[address(0xdead)] = 1;
    }

    function hidden2() external view returns (uint64) { return hidden; }
    function shorts_length() external view returns (uint256) { return shorts.length; }
    function points_length() external view returns (uint256) { return points.length; }
    function words_length() external view returns (uint256) { return words.length; }
    function pools_length() external view returns (uint256) { return pools.length; }
    function jagged_length() external view returns (uint256) { return jagged.length; }
    function jagged_length(uint256 i) external view returns (uint256) { return jagged[i].length; }
    function lists_length(uint256 key) external view returns (uint256) { return lists[key].length; }
    function pools_times_length(uint256 i) external view returns (uint256) { return pools[i].times.length; }
    function pools_times(uint256 i, uint256 j) external view returns (uint64) { return pools[i].times[j]; }
    function pools_shares(uint256 i, address who) external view returns (int256) { return pools[i].shares[who]; }
    function tree_children_children_weight(uint8 a, uint8 b) external view returns (uint32) {
        return tree.children[a].children[b].weight;
    }
}
