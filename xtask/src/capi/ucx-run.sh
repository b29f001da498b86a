#!/usr/bin/env bash
# Runs a command with the libucp that is installed beside this file.
#
# It is Bash because a POSIX shell cannot both wait for signals and leave its child SIGINT.

usage() {
    cat <<'END'
Usage: ucx-run [--beside] [--no-local] [--] COMMAND...

Runs a command, such as mpirun, with this libucp and the settings that make Open MPI, OpenSHMEM
and MPICH use it. Variables that are already set keep their values.

    --beside    leave libucs, libuct and libucm to an installed UCX, even if COMMAND seems not to need it
  --no-local  have MPICH use libucp within a host too, as if each rank were on a host of its own
END
}

fail() {
    echo "ucx-run: $*" >&2
    exit 125
}

default() {
    [[ -v $1 ]] || export "$1=$2"
}

# Without these, the MPIs prefer their own shared memory and TCP, and say nothing.
choose_ucx() {
    default OMPI_MCA_pml ucx
    default OMPI_MCA_spml ucx
    default OMPI_MCA_btl self
    # Only sm makes shared windows. Its priority of 100 would win it allocated ones too.
    default OMPI_MCA_osc ucx,sm
    default OMPI_MCA_osc_ucx_priority 110
    # Each filter has a second name, under which the user may have set it.
    [[ -v OMPI_MCA_pml_ucx_tls ]] || default OMPI_MCA_opal_common_ucx_tls any
    [[ -v OMPI_MCA_pml_ucx_devices ]] || default OMPI_MCA_opal_common_ucx_devices any
    default MPIR_CVAR_CH4_NETMOD ucx
        # MPICH then sees a host for each rank, so it has no shared windows.
    [[ -z $no_local ]] || default MPIR_CVAR_NOLOCAL 1

}

# Finds the programs among the command's words, and which word is Open MPI's launcher, if any.
survey() {
    local i file root
    programs=() launcher=
    for i in "${!command[@]}"; do
        file=$(type -P -- "${command[i]}") && [[ -x $file ]] || continue
        programs+=("$file")
        [[ -z $launcher && ${file##*/} =~ ^(mpi|osh|shmem|orte)(run|exec) ]] || continue
        [[ $("$file" --version 2>&1 </dev/null) =~ \((Open\ MPI|OpenRTE)\) ]] || continue
        launcher=$i
        # Open MPI may load its UCX code only when it runs.
        root=$(readlink -f -- "$file") && root=${root%/*/*}
        for file in "$root"/lib*/{.,*/openmpi/lib}/openmpi*/mca_pml_ucx.so; do
            [[ ! -e $file ]] || programs+=("$file")
        done
    done
}

# The preloaded libucp wins over any other, even one on an RPATH. The search path adds our small
# libucs, libuct and libucm, unless they would hide installed ones whose internals a program imports.
choose_libraries() {
    local path=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$lib
    local preload=${LD_PRELOAD:+$LD_PRELOAD:}$lib/libucp.so.0
    if [[ -z $beside ]]; then
        local unresolved
        unresolved=$(LD_PRELOAD=$preload LD_LIBRARY_PATH=$path LC_ALL=C ldd -r "${programs[@]}" 2>&1)
        [[ $unresolved =~ undefined\ symbol:\ uc[smt]_ ]] || export LD_LIBRARY_PATH=$path
    fi
    export LD_PRELOAD=$preload
}

# Open MPI gives remote ranks only its own variables and those that it is told to, either by -x
# for each program or by one list. It refuses a mixture. Other launchers pass everything on.
forward_variables() {
    local names=(LD_PRELOAD ${LD_LIBRARY_PATH:+LD_LIBRARY_PATH} "${!UCX_@}")
    local name i list= options=() words=()
    for name in "${names[@]}"; do
        list+=$name${OMPI_MCA_mca_base_env_list_delimiter:-;}
        options+=(-x "$name")
    done
    for i in "${!command[@]}"; do
        if ((i > launcher)) && [[ ${command[i]} == mca_base_env_list ]]; then
            command[i + 1]=$list${command[i + 1]}
            return
        fi
        words+=("${command[i]}")
        if ((i == launcher)) || { ((i > launcher)) && [[ ${command[i]} == : ]]; }; then
            words+=("${options[@]}")
        fi
    done
    if [[ -n $OMPI_MCA_mca_base_env_list ]]; then
        OMPI_MCA_mca_base_env_list=$list$OMPI_MCA_mca_base_env_list
    else
        command=("${words[@]}")
    fi
}

relay() {
    local stat
    interrupted=1
    read -ra stat <"/proc/$$/stat"
    # A terminal has sent these to the command too, and a second Ctrl-C makes mpirun skip its
    # cleaning up. The two fields are our process group and the terminal's.
    [[ $1 =~ INT|QUIT && ${stat[4]} == "${stat[7]}" ]] && return
    # There is no command yet only for an instant.
    [[ -n $! ]] || exit 125
    kill -s "$1" "$!" 2>/dev/null
}

# Runs the command as if nothing stood between it and the caller, and sets `status`.
supervise() {
    local signal
    for signal in HUP INT QUIT TERM USR1 USR2; do
        trap "relay $signal" "$signal"
    done
    (trap - INT QUIT && exec -- "${command[@]}") <&0 &
    interrupted=1
    while [[ -n $interrupted ]]; do
        interrupted=
        wait "$!"
        status=$?
    done
}

# Counts the connections in the log. It fails for one that cannot be read back, such as a terminal.
connections() {
    [[ -e $UCX_USAGE_LOG ]] || { echo 0 && return; }
    [[ -f $UCX_USAGE_LOG ]] && { grep -c ' connected$' -- "$UCX_USAGE_LOG" || (($? == 1)); }
}

beside= no_local=
while [[ $1 == -* ]]; do
    case $1 in
        --beside) beside=1 ;;
        --no-local) no_local=1 ;;
        -h | --help) usage && exit ;;
        --) shift && break ;;
        *) fail "unknown option $1; see ucx-run --help" ;;
    esac
    shift
done
(($#)) || { usage >&2 && exit 125; }
command=("$@")

lib=$(readlink -f -- "${BASH_SOURCE[0]}") && lib=${lib%/*/*}/lib
[[ -f $lib/libucp.so.0 ]] || fail "there is no $lib/libucp.so.0"
[[ $lib != *[\ :]* ]] || fail "the loader cannot preload from a path with a space or a colon: $lib"

if [[ -z $UCX_USAGE_LOG ]]; then
    # In a folder, so that ranks on other hosts leave nothing behind there.
    folder=$(mktemp -d --tmpdir ucx-run.XXXXXX) || fail "cannot make a temporary folder"
    trap 'rm -rf -- "$folder"' EXIT
    UCX_USAGE_LOG=$folder/usage
fi
# The ranks may run in another folder.
[[ $UCX_USAGE_LOG == /* ]] || UCX_USAGE_LOG=$PWD/$UCX_USAGE_LOG
export UCX_USAGE_LOG
before=$(connections)

survey
choose_ucx
choose_libraries
[[ -z $launcher ]] || forward_variables
supervise

# 126 and 127 are for a command that never started.
if ((status != 126 && status != 127)) && after=$(connections) && ((after == before)); then
    echo "ucx-run: warning: no process on this host connected through $lib/libucp.so.0;" \
        "MPICH uses it within a host only with --no-local" >&2
fi
exit "$status"
