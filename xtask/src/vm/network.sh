# Gives a guest the device rxe0. HOSTS is how many guests there are, and NETEM may be empty.
set -e
echo "host$HOST" >/proc/sys/kernel/hostname
# Otherwise the link-local address, which is GID 0, is unusable for the first second or two.
echo 0 | tee /proc/sys/net/ipv6/conf/{default,*}/accept_dad >/dev/null

{
    ((HOSTS == 2)) || echo "link add eth0 address 52:54:00:00:00:01 type dummy"
    echo "link set lo up"
    # Room for the largest RoCE MTU, 4096.
    echo "link set eth0 mtu 9000 up"
    echo "address add $ADDR/24 dev eth0"
    if ((HOSTS == 2)); then
        # The kernel fails a verb that needs the peer's MAC if one request for it is lost.
        other=$((3 - HOST))
        for address in "$PEER" "fe80::5054:ff:fe00:$other"; do
            echo "neighbour replace $address lladdr 52:54:00:00:00:0$other dev eth0 nud permanent"
        done
    fi
} | ip -batch -
rdma link add rxe0 type rxe netdev eth0
[[ -z $NETEM ]] || tc qdisc add dev eth0 root netem $NETEM

# The port comes up, and gets the GID of the IPv4 address, in the background.
port=/sys/class/infiniband/rxe0/ports/1
until [[ $(<$port/state) == *ACTIVE && $(<$port/gids/1) == *:ffff:* ]]; do sleep 0.02; done
