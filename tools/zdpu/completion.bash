# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Bash completion for zdpu. Commands and options come from its help, so they match the build.

_zdpu() {
	local program=$1 current=$2 previous=$3 words

	# Bash makes a word of the = in --target=B512.
	[ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[ "$current" != = ] || current=

	case $COMP_CWORD:$previous:$current in
	1:*:-*)
		words='--help --version' ;;
	1:* | 2:help:*)
		words=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\)  .*/\1/p') ;;
	*:--target:*)
		words='B512 B800 B1024 B1152 B1600 B2304 B3136 B4096 B4096-2.5'
		[ "${COMP_WORDS[1]}" != inspect ] || words+=' all' ;;
	*:--device:*)
		words="auto emu ref float $(compgen -G '/dev/accel/accel*')" ;;
	*:--preprocess:*)
		words='imagenet unit signed raw' ;;
	*:--resize:*)
		words='stretch crop letterbox corner' ;;
	*:--task:*)
		words='detect segment' ;;
	*:--head:*)
		words='yolov3 yolov5 yolov8 yolov10 yolox yolox-softmax' ;;
	*:--layout:*)
		words='nchw nhwc' ;;
	*:-*)
		words="--help $("$program" help "${COMP_WORDS[1]}" 2>/dev/null |
			sed -n 's/^  \(-., \)\?\(--[a-z-]\+\).*/\2/p')" ;;
	*)
		words= ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# Where nothing matches, file names are offered.
complete -o default -F _zdpu zdpu
