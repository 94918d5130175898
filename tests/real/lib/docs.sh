# Words that read the manual, so that a test runs what a reader would copy.

EXAMPLES=/mnt/docs/examples

# example PAGE TEXT: prints the one fenced block that holds TEXT. PAGE is a path in the repository.
example() {
  TEXT=$2 awk '
    /^ *```/ && !inside { inside = 1; block = ""; next }
    /^ *```/ { inside = 0; if (index(block, ENVIRON["TEXT"])) { count++; found = block }; next }
    inside { block = block $0 "\n" }
    END { if (count != 1) exit 1; printf "%s", found }
  ' "/mnt/$1" || fail "$1 does not have exactly one example with '$2'"
}

# inline_example PAGE TEXT: prints the first `code span` that holds TEXT.
inline_example() {
  TEXT=$2 awk -F'`' '
    { for (i = 2; i < NF; i += 2) if (index($i, ENVIRON["TEXT"])) { print $i; found = 1; exit } }
    END { exit !found }
  ' "/mnt/$1" || fail "$1 has no code span with '$2'"
}
