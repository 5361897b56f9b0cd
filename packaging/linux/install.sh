#!/bin/sh
# Adds the bundle in this directory to the user's menu, file associations and ~/.local/bin.
# With --remove, undoes that. The directory itself is not moved or deleted.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}
link=$HOME/.local/bin/srf-studio
programs="srf-studio srf-studio-edit"
entry=$data/applications/srf-studio.desktop
icon=$data/icons/hicolor/scalable/apps/srf-studio.svg
types=$data/mime/packages/srf-studio.xml

if [ "${1:-}" = --remove ]; then
    rm -f "$entry" "$icon" "$types"
    for name in $programs; do
        if [ "$(readlink "${link%/*}/$name")" = "$here/$name" ]; then rm "${link%/*}/$name"; fi
    done
else
    mkdir -p "${link%/*}" "${entry%/*}" "${icon%/*}" "${types%/*}"
    for name in $programs; do ln -sf "$here/$name" "${link%/*}/$name"; done
    cp "$here/srf-studio.svg" "$icon"
    cp "$here/srf-studio.xml" "$types"
    # A desktop session's PATH need not hold ~/.local/bin.
    { grep -v '^Exec=' "$here/srf-studio.desktop"; printf 'Exec="%s" %%F\n' "$link"; } >"$entry"
fi
if command -v update-mime-database >/dev/null; then update-mime-database "$data/mime"; fi
if command -v update-desktop-database >/dev/null; then update-desktop-database "${entry%/*}"; fi
