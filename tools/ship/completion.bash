# shellcheck shell=bash
# Bash completion for simprof. Verbs, options and their values are read from its help texts.

_simprof_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

# Prints a line for each spelling of each option in the help text: its name, and its value if any.
_simprof_options() {
    awk '/^ +-/ {
        sub(/^ +/, ""); sub(/  .*/, "")
        value = match($0, /[= ][^- ][^ ]*$/) ? substr($0, RSTART + 1) : ""
        count = split($0, spellings, /, /)
        for (i = 1; i <= count; i++)
            if (match(spellings[i], /^-[-[:alnum:]]+/))
                print substr(spellings[i], 1, RLENGTH), value
    }' <<<"$1"
}

# Values that the help spells in lower case are choices. Any other may be a file.
_simprof_value() {
    local program=$1 value=$2 word=$3 before=
    if [[ $value == 'host|NAME|FILE' ]]; then
        value=list,$("$program" --cpu=list 2>/dev/null | awk '/^$/ { exit } { printf "%s,", $1 }')
    fi
    if [[ $value != *[\|,]* || $value != *[[:lower:]]* ]]; then
        return
    elif [[ $word == *,* ]]; then
        before=${word%,*},
    fi
    _simprof_offer -P "$before" -W "${value//[|,]/ }" -- "${word##*,}"
}

# The words from the given position on are a command of their own.
_simprof_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _simprof_offer -c -- "${COMP_WORDS[COMP_CWORD]}"
    fi
}

_simprof() {
    local program=${1/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} verb=run at=1
    local verbs help name value
    local -A values=()
    COMPREPLY=()
    verbs=$("$program" --help 2>/dev/null | awk '/^$/ { on = 0 } on { print $1 } /^Verbs:/ { on = 1 }')
    if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} == help ]]; then
        _simprof_offer -W "$verbs" -- "$word"
        return
    elif ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$verbs"; then
        verb=${COMP_WORDS[1]} at=2
    fi
    help=$("$program" help "$verb" 2>/dev/null)
    while read -r name value; do
        [[ $name ]] && values[$name]=$value
    done < <(_simprof_options "$help")

    # Bash makes three words of --name=value.
    for (( ; at < COMP_CWORD; at++)); do
        name=${COMP_WORDS[at]}
        if [[ $name != -* || $name == -- ]]; then
            [[ ${help%%$'\n\n'*} == *COMMAND* ]] || continue
            [[ $name == -- ]] && ((at++))
            _simprof_command "$at"
            return
        fi
        [[ ${values[$name]:-} ]] || continue
        [[ ${COMP_WORDS[at + 1]} == = ]] && ((at++))
        if ((++at >= COMP_CWORD)); then
            _simprof_value "$program" "${values[$name]}" "${word#=}"
            return
        fi
    done

    if [[ $word == -* ]]; then
        _simprof_offer -W "${!values[*]} --help" -- "$word"
    elif [[ ${help%%$'\n\n'*} == *COMMAND* && ($word || $COMP_CWORD -gt 1) ]]; then
        _simprof_command "$COMP_CWORD"
    fi
    if ((COMP_CWORD == 1)); then
        _simprof_offer -W "$verbs help --version --valgrind-path" -- "$word"
    fi
}

complete -o default -F _simprof simprof
