# The list of changes. Nothing is changed until the whole list has been made, shown and agreed to.
# shellcheck shell=bash

steps=() shown="" heading=""

# explain TEXT: the heading of the steps that follow. It is shown only if one does.
# Each argument is a line.
explain() { local IFS=$'\n' && heading=$*; }

# plan WORD...: adds a command to the list.
plan() {
  local word line=""
  for word; do
    [[ $word =~ ^[A-Za-z0-9_@%+=:,./-]+$ ]] || word=${word@Q}
    line+=" $word"
  done
  steps+=("${line# }")
  shown+="${heading:+$'\n'$heading$'\n'}   $line"$'\n'
  heading=""
}

show_plan() { say "This is what will be done, in order:"$'\n'"$shown"; }

# agreed DEFAULT: DEFAULT is the answer when there is nobody to ask.
agreed() {
  local answer
  printf 'Go ahead? [y/N] ' >&2
  read -r answer || { answer=${answer:-$1} && say "$answer"; }
  [[ ${answer,,} =~ ^(y|yes)$ ]]
}

# Commands write to standard error, so that standard output holds only settings. Those go to descriptor 3.
carry_out() {
  local step
  trap 'say "Stopped at that step. Run this again to go on, or with --undo to remove what is there."' EXIT
  for step in "${steps[@]}"; do
    say "+ $step"
    eval "$step" 3>&1 >&2
  done
  trap - EXIT
}

write_file() { printf '%s\n' "$2" >"$1"; }
