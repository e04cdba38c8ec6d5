#!/usr/bin/env bash
# usage: review.sh github|gitlab
# Runs sluice check and sluice diff in a CI job, and keeps one comment on the pull request up to date. It fails if either does.
# It reads the forge's own variables, and SLUICE_REF, SLUICE_ARGS, SLUICE_CHECK_ARGS, SLUICE_CACHE_DIR and SLUICE_FORGE_TOKEN.
set -euo pipefail

forge=$1
token=${SLUICE_FORGE_TOKEN:-}
unset SLUICE_FORGE_TOKEN # no program that a render starts needs it
marker='<!-- sluice review -->'
page_size=100
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

read -r -d '' -a args <<< "${SLUICE_ARGS:-}" || true
read -r -d '' -a check_args <<< "${SLUICE_CHECK_ARGS:-}" || true
args+=(--ref "$SLUICE_REF" --cache-dir "${SLUICE_CACHE_DIR:-}")

case $forge in
github)
	request=${PULL_REQUEST:-}
	api=$GITHUB_API_URL
	comments=$api/repos/$GITHUB_REPOSITORY/issues/$request/comments
	comment=$api/repos/$GITHUB_REPOSITORY/issues/comments
	update=PATCH
	;;
gitlab)
	request=${CI_MERGE_REQUEST_IID:-}
	api=$CI_API_V4_URL
	comments=$api/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$request/notes
	comment=$comments
	update=PUT
	;;
*)
	echo "review.sh: want github or gitlab" >&2
	exit 2
	;;
esac

# call takes curl's arguments. The token stays out of them, where other processes could read it.
call() {
	curl --fail --silent --show-error --retry 2 --header @<(printf 'Authorization: Bearer %s\n' "$token") --header 'Content-Type: application/json' "$@"
}

# find_comment prints the id of our comment, if there is one. Anyone can write the marker, so the author counts too.
find_comment() {
	local user page=1 id
	user=$(call "$api/user" 2> /dev/null | jq '.id') || user=null # a job's token on GitHub is a bot, with no user
	while :; do
		call --output "$scratch/page.json" "$comments?per_page=$page_size&page=$page" || return
		id=$(jq --arg marker "$marker" --argjson user "$user" '
			first(.[] | select(.body | startswith($marker))
				| select(if $user == null then .user.type == "Bot" else (.user // .author).id == $user end) | .id)' "$scratch/page.json") || return
		if [[ -n $id ]] || (($(jq length "$scratch/page.json") < page_size)); then
			echo "$id"
			return
		fi
		page=$((page + 1))
	done
}

post_comment() {
	local id
	id=$(find_comment) || return
	jq --raw-input --slurp '{body: .}' "$scratch/comment.md" > "$scratch/comment.json"
	if [[ -n $id ]]; then
		call --output /dev/null --data-binary "@$scratch/comment.json" --request "$update" "$comment/$id"
	else
		call --output /dev/null --data-binary "@$scratch/comment.json" "$comments"
	fi
}

# quote prints a file as a block of Markdown, in which nothing that it holds is markup.
quote() {
	printf '\n<pre>'
	tail -n 12 "$1" | cut -c 1-300 | jq --raw-input --raw-output --slurp '@html | gsub("\n"; "&#10;")'
	printf '</pre>\n\n'
}

status=0
sluice check "${args[@]}" ${check_args[@]+"${check_args[@]}"} -o "$forge" > "$scratch/findings" 2> "$scratch/check.log" || status=$?
echo "$marker" > "$scratch/comment.md"
if ((status != 0)); then
	printf '\n### The check fails\n' >> "$scratch/comment.md"
	quote "$scratch/check.log" >> "$scratch/comment.md"
fi
sluice diff "${args[@]}" -o markdown > "$scratch/diff.md" 2> "$scratch/diff.log" || status=$?
if [[ -s $scratch/diff.md ]]; then
	cat "$scratch/diff.md"
else
	printf '\n### The changes could not be rendered\n'
	quote "$scratch/diff.log"
fi >> "$scratch/comment.md"

if [[ $forge == github ]]; then
	cat "$scratch/findings"
	cat "$scratch/comment.md" >> "$GITHUB_STEP_SUMMARY"
	resume=$(openssl rand -hex 16)
	echo "::stop-commands::$resume" # the logs quote the repository, which must not give commands
	cat "$scratch/check.log" "$scratch/diff.log"
	echo "::$resume::"
else
	cp "$scratch/findings" sluice-code-quality.json
	jq --raw-output '.[] | "\(.location.path):\(.location.lines.begin): \(.description | @json)"' sluice-code-quality.json
	cat "$scratch/check.log" "$scratch/diff.log"
fi

# The token of a pull request from a fork may only read. That is no fault of the change.
if [[ -n $token && -n $request ]] && ! post_comment; then
	echo "review.sh: could not write the comment; the token needs the right to comment" >&2
fi
exit "$status"
