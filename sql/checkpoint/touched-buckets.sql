-- The buckets in which each of the layers has rows of each account. An account's bucket is its `widths` prefixes wide.
SELECT concat(lower(hex(address)), toString(layer)) AS part,
    arraySort(groupUniqArray(intDiv(prefix, transform(lower(hex(address)), {owners:Array(String)}, {widths:Array(UInt32)}, 1)))) AS buckets
FROM layers
WHERE layer IN {layers:Array(String)} AND address IN (SELECT toFixedString(unhex(arrayJoin({owners:Array(String)})), 20))
GROUP BY address, layer
