contract: |
  Returns the cost of selling `quantity` units from lots of [units, unit_cost], using the
  earliest lots first. Selling more than the stock is an error.
patchable: [inventory.py]
function: {module: inventory.py, name: cost_of_sale}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
