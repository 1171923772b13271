# shellcheck shell=bash
# Completion for bash. It reads the command's help, so it knows whatever that version has.

# Prints the first word of each line of the help's table: the commands, or those of ctl.
_rankscope_commands() { # COMMAND...
    "$@" --help | sed -nE '/^Example/q; s/^  ([a-z]+)(, ([a-z]+))? .*/\1 \3/p'
}

# Prints the values that the help lists for an option, as in "--write now|later".
_rankscope_values() { # OPTION COMMAND...
    "${@:2}" --help | sed -nE "s/^ +(-., )?$1 ([^ ]+\|[^ ]+).*/\2/p" | tr '|' '\n' | grep -v '[A-Z]'
}

_rankscope() {
    local command=$1 word=$2 previous=$3 subcommand=${COMP_WORDS[1]} words="" i
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} != -- ]] || return 0
    done
    if ((COMP_CWORD == 1)); then
        words="$(_rankscope_commands "$command") --help --version"
    elif [[ $word == -* ]]; then
        words="$("$command" "$subcommand" --help | sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p') --help"
    elif [[ $previous =~ ^--[a-z0-9-]+$ ]]; then
        words=$(_rankscope_values "$previous" "$command" "$subcommand")
    elif [[ $subcommand == ctl ]] && ((COMP_CWORD == 3)); then
        words=$(_rankscope_commands "$command" ctl)
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o bashdefault -o default -F _rankscope rankscope
