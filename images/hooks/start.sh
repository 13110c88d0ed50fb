# shellcheck shell=bash
# Runs the hook at $0. It is parsed first, because Bash exits with 2 on a syntax error, and 2 would mean a denial.
shopt -s extglob
eval "parsed() { :; $(<"$0")
}" || exit 1
shopt -u extglob
unset -f parsed
IFS= read -r first <"$0"
[[ $first =~ ^#!.*sh\ +(-[efux]+)\ *$ ]] && set "${BASH_REMATCH[1]}"
unset first
# shellcheck source=/dev/null
source "$0"
