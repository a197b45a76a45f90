contract: |
  Returns the fewest links between two nodes, or -1 when there is no route. Nodes are
  numbered from 0 to count - 1, and each link [a, b] can be used in both directions.
patchable: [network.js]
function: {module: network.js, name: hops}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
