-- Every layer that has rows or subtree records, and whose name has the prefix.
SELECT own AS layer FROM layers WHERE own != '' AND startsWith(own, {prefix:String}) GROUP BY own
UNION DISTINCT SELECT layer FROM layers WHERE own = '' AND startsWith(layer, {prefix:String}) GROUP BY layer
UNION DISTINCT SELECT layer FROM subtrees WHERE startsWith(layer, {prefix:String}) GROUP BY layer
