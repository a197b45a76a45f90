contract: |
  Returns the Luhn check digit to append to a string of digits. Spaces are ignored; any
  other character, or no digit at all, is an error.
patchable: [card.py]
function: {module: card.py, name: check_digit}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
