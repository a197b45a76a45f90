#!/bin/sh
# Runs a project's test command for the daemon, as src/repair/suite/run.h describes.
# Arguments: the command, whether to look for JUnit files, and the files that a patch has changed.
command=$1 junit=$2
shift 2
here=${0%/*}
read -r mark

# The command inherits no descriptor for results. A reporter opens its own, and can only add.
export BOTHY_RESULTS="$here/results"
mkfifo "$BOTHY_RESULTS" || exit
cat "$BOTHY_RESULTS" &
exec 3>"$BOTHY_RESULTS" 1>&2 </dev/null
chmod 200 "$BOTHY_RESULTS"

# Build systems must take a changed file for new. Python's cache knows only whole seconds.
for file; do
    touch "./$file"
    name=${file##*/}
    case $name in *.py) rm -f "./${file%"$name"}__pycache__/${name%.py}".*.pyc ;; esac
done

# Only these modules may be on Python's path: the other runners would shadow the project's.
python=$here/python
mkdir -p "$python/bothy_suite-1.dist-info"
ln -s "$here"/bothy_*.py "$python"
ln -s "$here/suite_site.py" "$python/sitecustomize.py"
printf 'Name: bothy-suite\nVersion: 1\n' >"$python/bothy_suite-1.dist-info/METADATA"
printf '[pytest11]\nbothy = bothy_pytest\n' >"$python/bothy_suite-1.dist-info/entry_points.txt"

export PYTHONPATH="$python${PYTHONPATH:+:$PYTHONPATH}"
export PYTEST_ADDOPTS="--continue-on-collection-errors --junitxml=$here/pytest.xml $PYTEST_ADDOPTS"
export NODE_OPTIONS="$BOTHY_NODE_OPTIONS $NODE_OPTIONS"

if command -v bash >/dev/null; then
    bash -o pipefail -c "$command" 3>&-
else
    sh -c "$command" 3>&-
fi
printf '\n%s exit %d\n' "$mark" $? >&3

if [ "$junit" ]; then
    find . /tmp -name node_modules -prune -o -type f -name '*.xml' -print 2>/dev/null | sort |
        while IFS= read -r file; do
            # shellcheck disable=SC3013 # every shell has -ot
            [ "$file" -ot "$python" ] && continue
            printf '\n%s junit\n' "$mark"
            cat "$file"
        done >&3
fi
printf '\n%s done\n' "$mark" >&3
exec 3>&-
wait
