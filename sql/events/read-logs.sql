-- A page of logs in the chain's order, from a place in a block on. A row may have been written twice.
SELECT block_number, concat('0x', lower(hex(block_hash))), block_timestamp, transaction_index,
    concat('0x', lower(hex(transaction_hash))), log_index, concat('0x', lower(hex(address))),
    arrayStringConcat(arrayMap(topic -> concat('0x', lower(hex(topic))), topics), ','), concat('0x', lower(hex(data)))
FROM logs
WHERE block_number BETWEEN {from:UInt64} AND {to:UInt64}
    AND (block_number > {from:UInt64} OR log_index >= {index:UInt32})
    AND (branch = length({ends:Array(Int64)}) OR block_number <= {ends:Array(Int64)}[branch + 1])
    AND address IN (SELECT toFixedString(unhex(substring(arrayJoin({addresses:Array(String)}), 3)), 20))
    AND length(topics) >= {depth:UInt8}
    AND (empty({topic0:Array(String)}) OR concat('0x', lower(hex(topics[1]))) IN {topic0:Array(String)})
    AND (empty({topic1:Array(String)}) OR concat('0x', lower(hex(topics[2]))) IN {topic1:Array(String)})
    AND (empty({topic2:Array(String)}) OR concat('0x', lower(hex(topics[3]))) IN {topic2:Array(String)})
    AND (empty({topic3:Array(String)}) OR concat('0x', lower(hex(topics[4]))) IN {topic3:Array(String)})
ORDER BY block_number, log_index
LIMIT {limit:UInt32}
FORMAT TabSeparatedRaw
