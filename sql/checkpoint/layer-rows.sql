-- The rows that each stored layer has in each table.
SELECT 'layers' AS name, toString(layer) AS id, count() AS rows FROM layers GROUP BY layer
UNION ALL
SELECT 'subtrees' AS name, toString(layer) AS id, count() AS rows FROM subtrees GROUP BY layer
