// SPDX-License-Identifier: MIT
/* Finds the command, and turns its result into a message and an exit status. */
#include <signal.h>

#include <zdpu/zdpu.h>

#include "cmd/commands.h"
#include "data/outputs.h"
#include "text.h"

#define EXIT_WRONG_CALL 2

#ifdef HAVE_COMPILER
#define WITH_COMPILER(word) (&word##_command)
#else
#define WITH_COMPILER(word) (&(const struct command){ .name = #word })
#endif

/* In the order of the help. One without a function is left out of this build. */
/* clang-format off */
static const struct command *const commands[] = {
	&query_command,
	WITH_COMPILER(inspect),
	WITH_COMPILER(quantize),
	WITH_COMPILER(compile),
	&run_command,
	&detect_command,
	&eval_command,
	&bench_command,
	WITH_COMPILER(diff),
	WITH_COMPILER(profile),
	WITH_COMPILER(disasm),
	&selftest_command,
	&attach_command,
	&detach_command,
	&doctor_command,
	NULL,
};
/* clang-format on */

static void put_help(FILE *out)
{
	fputs("Usage: zdpu COMMAND [ARGUMENT...]\n\n"
	      "Quantizes, explains, compiles and runs neural networks for AMD's DPUCZDX8G.\n\n"
	      "Commands:\n",
	      out);
	for (const struct command *const *command = commands; *command; command++) {
		if ((*command)->run)
			fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
	}
	fputs("\nA model is an ONNX, TFLite, Keras, .xmodel or .zdpu file. Each command does the earlier steps:\n\n"
	      "  zdpu inspect net.onnx\n"
	      "  zdpu run net.onnx --preprocess imagenet --calib photos/ -i cat.jpg\n\n"
	      "'zdpu COMMAND --help' lists its options, and 'zdpu --version' gives the version.\n",
	      out);
}

static void put_command_help(const struct command *command)
{
	printf("Usage: zdpu %s %s\n\n", command->name, command->usage);
	put_paragraph(stdout, "", command->details ?: command->summary, 0);
	options_put_help(stdout, command->accepted);
}

static const struct command *find_command(const char *name, struct zdpu_error *err)
{
	const struct command *const *command;

	for (command = commands; *command && strcmp(name, (*command)->name) != 0; command++)
		;
	if (*command && (*command)->run)
		return *command;
	if (*command) {
		set_error(err, -ENOTSUP,
			  "%s needs the compiler, and this zdpu was built without it", name);
		return NULL;
	}

	for (command = commands; *command && !is_misspelling(name, (*command)->name); command++)
		;
	if (*command)
		set_error(err, WRONG_CALL, "unknown command '%s'; did you mean %s?", name,
			  (*command)->name);
	else
		set_error(err, WRONG_CALL, "unknown command '%s'; 'zdpu --help' lists them", name);
	return NULL;
}

static int run(const struct command *command, char **arguments, struct zdpu_error *err)
{
	struct options options;
	int ret = options_parse(&options, command, arguments, err);

	if (!ret && given(&options, OPT(HELP)))
		put_command_help(command);
	else if (!ret)
		ret = outputs_spare_inputs(&options, err) ?: command->run(&options, err);
	options_fini(&options);
	if (ret == WRONG_CALL)
		return advise(err, "usage: zdpu %s %s", command->name, command->usage);
	return ret;
}

static int dispatch(char **words, struct zdpu_error *err)
{
	bool help = !strcmp(*words, "help") || !strcmp(*words, "--help") || !strcmp(*words, "-h");
	const struct command *command;

	if (!strcmp(*words, "--version")) {
		printf("zdpu %s\n", zdpu_version());
		return 0;
	}
	if (help && !words[1]) {
		put_help(stdout);
		return 0;
	}
	command = find_command(words[help], err);
	if (!command)
		return err->code;
	return run(command, help ? (char *[]){ "--help", NULL } : words + 1, err);
}

/* setlocale() is never called, so numbers are read and written alike everywhere. */
static const struct zdpu_option_spelling spelling = {
	.size = sizeof(spelling),
	.prefix = "--",
	.renames = (const char *const[]){ "calibration", "calib", "shapes", "shape", "plugins",
					  "plugin", "max_drop", "max-drop", "min_fidelity",
					  "min-fidelity", NULL },
};

int main(int argc, char **argv)
{
	struct zdpu_error err;
	int ret;

	if (argc < 2) {
		put_help(stderr);
		return EXIT_WRONG_CALL;
	}
	/* A limit on file size is then an error like a full disk, after which we clean up. */
	signal(SIGXFSZ, SIG_IGN);

	zdpu_set_option_spelling(&spelling);
	ret = dispatch(argv + 1, &err);
	if (!ret && (fflush(stdout) || ferror(stdout)))
		ret = fail(&err, -EIO, "cannot write to standard output: %s", strerror(errno));
	if (ret && ret != ALREADY_REPORTED)
		print_error(&err);
	return !ret ? EXIT_SUCCESS : ret == WRONG_CALL ? EXIT_WRONG_CALL : EXIT_FAILURE;
}
