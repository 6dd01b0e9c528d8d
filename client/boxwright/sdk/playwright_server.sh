# Starts Playwright's server unless it runs, and says where it listens. $1 is a new secret.
#
# On loopback the server would refuse a tunnel's Host. Elsewhere it admits any page that it shows, but for a secret path.

port=9224 notes=/tmp/boxwright-playwright-$UID
listens() { { : <>/dev/tcp/127.0.0.1/$port; } 2>/dev/null; }

# Playwright's image has the browsers and a note of their version, but not the package.
if command -v playwright >/dev/null; then
    playwright=(playwright)
elif version=$(node -p 'JSON.parse(fs.readFileSync("/ms-playwright/.docker-info")).driverVersion' 2>/dev/null); then
    playwright=(npx --yes "playwright-core@$version")
else
    exit 127
fi

ln -sT "$1" "$notes.path" 2>/dev/null # The first caller's stays.
path=$(readlink "$notes.path")
if ! listens; then
    setsid "${playwright[@]}" run-server --host 0.0.0.0 --port $port --path "/$path" </dev/null &>"$notes.log" &
    until listens; do
        kill -0 $! 2>/dev/null || listens || { tail -n 20 "$notes.log" >&2; exit 1; }
        sleep 0.1
    done
fi
echo "{\"port\": $port, \"path\": \"$path\"}"
