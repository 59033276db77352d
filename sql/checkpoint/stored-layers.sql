-- Every layer that has rows or subtree records.
SELECT own AS layer FROM layers WHERE own != '' GROUP BY own
UNION DISTINCT SELECT layer FROM layers WHERE own = '' GROUP BY layer
UNION DISTINCT SELECT layer FROM subtrees GROUP BY layer
