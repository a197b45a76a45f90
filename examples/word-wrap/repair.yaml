# A task that the project's own tests decide. Only `test` is required.
contract: Lines hold as many whole words as fit in `width` characters.
test: python3 -m unittest discover -s tests
hidden_tests: [tests/test_hidden.py]
