# Completes shfi's commands, benchmarks and options, which it reads from --help.
# shellcheck shell=bash

_shfi() {
    local word=${COMP_WORDS[COMP_CWORD]} asked=("$1") pattern='^  \K[a-z]+(?=  )'

    [ "$COMP_CWORD" = 1 ] || asked+=("${COMP_WORDS[1]}")
    if [[ $word == -* ]]; then
        pattern='^ {2}(-., | {4})\K--[a-z0-9-]+'
    elif [[ $COMP_CWORD != 1 && $3 != bench ]]; then
        return # and the shell offers files
    fi
    mapfile -t COMPREPLY < <(compgen -W "$("${asked[@]}" --help 2>/dev/null | grep -oP "$pattern")" -- "$word")
}

complete -o default -F _shfi shfi
