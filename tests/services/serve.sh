#!/bin/sh
# Becomes a server on loopback: serve.sh NAME PORT [BACKEND_PORT]. Its files go in the current
# folder, which every user must be able to write to.
set -eu
here=$(dirname "$(realpath "$0")")
name=$1
export PORT="$2" BACKEND="${3:-$2}" PYTHONDONTWRITEBYTECODE=1

case $name in
nginx)
    # PORT + 1 is HTTP/2 in clear text, and PORT + 2 is TLS.
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
        -keyout key.pem -out certificate.pem 2>/dev/null
    head -c 300000 /dev/zero | tr '\0' x | tee file >chunks
    grep -qs '^0\{31\}1 ' /proc/net/if_inet6 || without_ipv6='/::1/d'
    sed "s/@PORT/$PORT/; s/@HTTP2/$((PORT + 1))/; s/@TLS/$((PORT + 2))/; s/@BACKEND/$BACKEND/
        s|@FOLDER|$PWD|; ${without_ipv6:-}" "$here/nginx.conf" >nginx.conf
    exec "${TRACER_NGINX:-$here/../../target/tools/nginx/usr/sbin/nginx}" \
        -e stderr -p "$PWD" -c nginx.conf
    ;;
redis)
    exec redis-server --bind 127.0.0.1 --port "$PORT" --unixsocket "$PWD/redis.sock" --save ''
    ;;
postgres)
    # The user and the database are both `postgres`. It refuses to run as root.
    programs=${TRACER_POSTGRES:-/usr/lib/postgresql/15/bin}
    set -- setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig=QUIT
    "$@" "$programs/initdb" --no-sync --auth=trust --no-locale -U postgres data >/dev/null
    echo 'CREATE TABLE orders AS SELECT generate_series(1, 200) AS id, 0 AS total' |
        "$@" "$programs/postgres" --single -F -D data postgres >/dev/null
    # With this kind of memory, a server that is killed leaves no file in /dev/shm.
    exec "$@" "$programs/postgres" -F -D data -h 127.0.0.1 -p "$PORT" -k "$PWD" \
        -c autovacuum=off -c dynamic_shared_memory_type=mmap
    ;;
mariadb)
    exec /usr/sbin/mariadbd --no-defaults --user=root --datadir="$PWD" --skip-grant-tables \
        --skip-innodb --default-storage-engine=MyISAM --skip-name-resolve \
        --bind-address=127.0.0.1 --port="$PORT" --socket="$PWD/mariadb.sock"
    ;;
gunicorn)
    # BACKEND_PORT is that of Redis or of Postgres. There is one worker, with one thread.
    exec /usr/bin/python3 -m gunicorn --bind "127.0.0.1:$PORT" --pythonpath "$here" shop:application
    ;;
asyncio) exec /usr/bin/python3 "$here/event_loop.py" ;;
grpc) exec /usr/bin/python3 "$here/remote_calls.py" serve ;;
node) exec node "$here/service.js" ;;
go)
    GO111MODULE=off GOCACHE="$here/../../target/tmp/go/cache" \
        /usr/bin/go build -o service "$here/go/main.go"
    exec ./service
    ;;
*)
    echo "no server is called $name" >&2
    exit 2
    ;;
esac
