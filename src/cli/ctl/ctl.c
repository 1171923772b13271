/* `rankscope ctl` */
#include "cli/ctl/answers.h"
#include "cli/ctl/nccl_places.h"
#include "cli/subcommands.h"
#include "store/hdf5/calls.h"
#include "store/write/publish.h"
#include "system/path.h"

#include <strings.h>
#include <unistd.h>

#define USUAL_TIMEOUT_NS (10 * RS_SECOND)
#define USUAL_SAMPLE_NS (5 * RS_SECOND)
#define FOLLOWING_NS (2 * RS_SECOND)
#define FOLLOWING_NS_PER_RANK (10 * RS_MS)

static void help(void) {
    puts("Usage: rankscope ctl FILE COMMAND [OPTIONS]\n\n"
         "Steers the running job that writes FILE, from any host that sees its folder.\n\n"
         "  status        each rank's current call, and who is behind\n"
         "  start, stop   record from now on, or not; this overrides the job's own windows\n"
         "  sample        record with PC sampling for a while\n"
         "  snapshot OUT  write a file of the run so far\n"
         "  detach        end the recording for good; the job goes on\n\n"
         "  --duration TIME  of a sample (default: 5s), or of a start\n"
         "  --ranks LIST     sample only these ranks, such as 0-3,8\n"
         "  --timeout TIME   how long to wait for the answers (default: 10s)\n"
         "  --from FOLDER    one run's folder in FILE.spool (default: the newest run)\n"
         "  --follow         show the status again and again, until the job ends\n"
         "  --json           print the answers as JSON\n\n"
         "Example:\n  rankscope ctl job.h5 sample --duration 5s --ranks 17");
}

static void read_ranks(const char *text, struct rs_command *command) {
    rs_spans ranks = rs_ranks_argument(&rs_subcommand_ctl, text);
    rs_spans_merge(&ranks);
    if (command->rank_spans || ranks.count > RS_MOST_RANK_SPANS)
        rs_usage_error(&rs_subcommand_ctl, "--ranks takes one list of at most %d ranges",
                       RS_MOST_RANK_SPANS);
    RS_VECTOR_EACH (span, &ranks)
        command->ranks[command->rank_spans++] = *span;
    rs_vector_free(&ranks);
}

static int find_verb(const char *word) {
    static const char *const verbs[] = {
        [RS_VERB_STATUS] = "status", [RS_VERB_START] = "start",       [RS_VERB_STOP] = "stop",
        [RS_VERB_SAMPLE] = "sample", [RS_VERB_SNAPSHOT] = "snapshot", [RS_VERB_DETACH] = "detach"};
    for (size_t i = 0; i < RS_COUNT_OF(verbs); i++)
        if (strcasecmp(word, verbs[i]) == 0)
            return (int)i;
    return -1;
}

/* The command may come before the file. Returns the file. */
static const char *read_words(char **words, int count, struct rs_command *command) {
    if (count < 2)
        rs_usage_error(&rs_subcommand_ctl, "ctl needs a file and a command");
    bool swapped = find_verb(words[1]) < 0 && find_verb(words[0]) >= 0;
    command->verb = find_verb(words[!swapped]);
    if (command->verb < 0)
        rs_usage_error(&rs_subcommand_ctl, "unknown command '%s'", words[1]);
    if (count != 2 + (command->verb == RS_VERB_SNAPSHOT))
        rs_usage_error(&rs_subcommand_ctl,
                       command->verb == RS_VERB_SNAPSHOT ? "%s needs one file to write"
                                                         : "nothing may follow %s",
                       words[!swapped]);
    if (command->duration_ns && command->verb != RS_VERB_START && command->verb != RS_VERB_SAMPLE)
        rs_usage_error(&rs_subcommand_ctl, "--duration goes with start and sample only");
    if (command->rank_spans && command->verb != RS_VERB_SAMPLE)
        rs_usage_error(&rs_subcommand_ctl, "--ranks goes with sample only");
    if (command->verb == RS_VERB_SAMPLE && !command->duration_ns)
        command->duration_ns = USUAL_SAMPLE_NS;
    return rs_trace_argument(words[swapped]);
}

/* Each look has every rank write a file, so a large job is asked less often. */
static rs_status follow(const char *output, const char *from, int64_t timeout_ns, bool json) {
    for (bool is_first = true;; is_first = false) {
        struct rs_ctl_request request = {.command.verb = RS_VERB_STATUS};
        rs_status status = rs_ctl_request_run(output, from, timeout_ns, &request);
        rs_find_nccl_places(&request);
        if (status == RS_OK && !json)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : is_first ? "" : "\n", stdout);
        if (status == RS_OK)
            (json ? rs_answers_print_json : rs_answers_print_text)(&request, stdout);
        int64_t pause_ns =
            RS_MAX(FOLLOWING_NS, (int64_t)request.members.count * FOLLOWING_NS_PER_RANK);
        rs_ctl_request_free(&request);
        if (status != RS_OK && !is_first)
            rs_message("%s", rs_failure());
        if (status != RS_OK || fflush(stdout) != 0)
            return is_first ? status : RS_OK;
        rs_sleep_ns(pause_ns);
    }
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},        {"duration", required_argument, NULL, 'd'},
        {"ranks", required_argument, NULL, 'r'}, {"timeout", required_argument, NULL, 't'},
        {"from", required_argument, NULL, 'f'},  {"json", no_argument, NULL, 'j'},
        {"follow", no_argument, NULL, 'F'},      {0}};
    struct rs_ctl_request request = {.answers = 0};
    int64_t timeout_ns = USUAL_TIMEOUT_NS;
    const char *from = NULL;
    bool json = false, follows = false;
    for (int code; (code = rs_next_option(&rs_subcommand_ctl, argc, argv, ":h", options)) != -1;) {
        if (code == 'd')
            request.command.duration_ns =
                rs_duration_argument(&rs_subcommand_ctl, "--duration", optarg);
        if (code == 't')
            timeout_ns = rs_duration_argument(&rs_subcommand_ctl, "--timeout", optarg);
        if (code == 'r')
            read_ranks(optarg, &request.command);
        from = code == 'f' ? optarg : from;
        json |= code == 'j';
        follows |= code == 'F';
    }
    const char *output = read_words(argv + optind, argc - optind, &request.command);
    const char *snapshot = request.command.verb == RS_VERB_SNAPSHOT ? argv[argc - 1] : NULL;
    if (snapshot && rs_path_has_same_target(snapshot, output))
        rs_usage_error(&rs_subcommand_ctl, "the job itself writes %s; name another file", output);

    if (follows && request.command.verb != RS_VERB_STATUS)
        rs_usage_error(&rs_subcommand_ctl, "--follow goes with status only");
    if (follows)
        return rs_exit_status(follow(output, from, timeout_ns, json));

    rs_hdf5_silence();
    rs_status status = rs_ctl_request_run(output, from, timeout_ns, &request);
    rs_find_nccl_places(&request);
    if (status == RS_OK)
        (json ? rs_answers_print_json : rs_answers_print_text)(&request, stdout);
    if (status == RS_OK && snapshot)
        status = rs_ctl_request_write_snapshot(&request, snapshot);
    fflush(stdout);
    if (status == RS_OK && snapshot)
        rs_write_announce(snapshot, snapshot, !json);
    if (status == RS_OK)
        status = rs_answers_judge(&request);
    rs_ctl_request_free(&request);
    return rs_exit_status(status);
}

const struct rs_subcommand rs_subcommand_ctl = {"ctl", "steer a running job, or see where it is",
                                                help, run};
