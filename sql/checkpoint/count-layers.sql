-- The rows of each given layer. Those in a layer's own partition are counted without being read.
SELECT layer, sum(found) AS rows
FROM
(
    SELECT own AS layer, count() AS found FROM layers WHERE own IN {layers:Array(String)} GROUP BY own
    UNION ALL
    SELECT layer, count() FROM layers WHERE own = '' AND layer IN {layers:Array(String)} GROUP BY layer
)
GROUP BY layer
