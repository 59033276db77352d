-- Each account's last word on its balance (2), nonce (4) and code hash (8), and its last deletion (16).
-- Within a block a deletion comes first, then the values, then the source's doubt, whose value is ''.
SELECT lower(hex(event.1)) AS address, event.2 AS kind, argMax(event.3, number * 4 + event.4) AS value, max(number) AS block
FROM state_blocks
ARRAY JOIN arrayConcat(
    arrayMap(entry -> (entry.address, 2, hex(entry.balance), 1), balances),
    arrayMap(entry -> (entry.address, 4, hex(entry.nonce), 1), nonces),
    arrayMap(entry -> (entry.address, 8, hex(keccak256(entry.code)), 1), codes),
    arrayFlatten(arrayMap(
        account -> [(account, 2, '00', 0), (account, 4, '00', 0), (account, 8, hex(keccak256('')), 0), (account, 16, '', 0)],
        deleted
    )),
    arrayFlatten(arrayMap(
        entry -> arrayMap(bit -> (entry.address, bit, '', 2), bitmaskToArray(bitAnd(entry.kinds, 14))),
        unobserved
    ))
) AS event
WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
GROUP BY event.1, kind
