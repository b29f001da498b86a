# Runs the scripts that the host sends, each ended by a NUL. After a script's output comes the
# line that `guest.rs` knows as its end.
export HOME=/run/tmp TMPDIR=/run/tmp PATH=/usr/sbin:/usr/bin:/sbin:/bin
ulimit -l unlimited

# The port appears a moment after its driver is loaded.
until port=(/dev/vport*p1); [[ -e $port ]]; do sleep 0.02; done
exec 3<>"$port"

# The port can be open only once. Through a pipe, a script can also open /dev/stdout.
while IFS= read -r -d '' script; do
    (eval "$script") </dev/null 3>&-
    printf '\036exit %d\n' $?
done <&3 2>&1 | cat >&3
