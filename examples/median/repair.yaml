# A task that a program's output decides, in any language.
contract: |
  Print the median of the numbers on standard input: the middle one, or the mean
  of the middle two. With no numbers, print nothing and exit with status 1.
build: cc -o median median.c
command: ./median
public: checks/public.jsonl
hidden: checks/hidden.jsonl
