#!/bin/sh
# Copies xterm.js and its add-ons into the dashboard, at the versions that
# package.json pins. To upgrade one, run "npm install -D @xterm/NAME@VERSION" first.
set -eu
cd "$(dirname "$0")/.."
npm ci --ignore-scripts --no-audit --no-fund

to=dashboard/static/xterm
rm -rf "$to"
mkdir -p "$to"
cp node_modules/@xterm/xterm/css/xterm.css "$to"
for name in xterm addon-fit addon-search; do
	from=node_modules/@xterm/$name
	# The source maps are not embedded, so a browser must not ask for them.
	sed '/^\/\/# sourceMappingURL=/d' "$from/lib/$name.mjs" >"$to/$name.mjs"
	# tsc reads this in place of the minified module.
	echo "export * from \"@xterm/$name\";" >"$to/$name.d.mts"
	{
		echo "@xterm/$name $(node -p "require('./$from/package.json').version")"
		echo
		cat "$from/LICENSE"
		echo
	} >>"$to/LICENSE"
done
