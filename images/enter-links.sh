#!/bin/sh
# In a live session, this stands in for the programs that would see /home/user and /workspace as links, not as folders.
program=/bin/${0##*/}
[ -x "$program" ] || program=/usr$program
# Rebuilding the arguments takes quadratic time, so it is done only where it is needed.
case " $* " in *" /home/user "* | *" /workspace "*) ;; *) exec "$program" "$@" ;; esac
for argument; do
    shift
    case $argument in /home/user | /workspace) argument=$argument/ ;; esac
    set -- "$@" "$argument"
done
exec "$program" "$@"
