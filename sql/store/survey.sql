-- The server's version, and the engine of each of these databases that exists.
SELECT version() AS version, mapFromArrays(groupArray(name), groupArray(engine)) AS engines
FROM system.databases
WHERE name IN {names:Array(String)}
FORMAT JSONEachRow
