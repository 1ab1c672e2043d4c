format: jb-book
root: book/index
parts:
  - caption: Before you start
    chapters:
      - file: book/notation
  - caption: Forgetting
    numbered: 1
    chapters:
      - file: book/why-networks-forget
      - file: book/vanilla-learning
      - file: book/first-network
  - caption: Manual
    chapters:
      - file: book/manual/linear-model
      - file: book/manual/networks
      - file: book/manual/command-line
      - file: book/manual/speed
