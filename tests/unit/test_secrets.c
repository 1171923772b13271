#include "unit.h"

#include "base/numbers.h"
#include "base/secrets.h"

static char *hidden(void (*hide)(char *), const char *text) {
    char *copy = strdup(text);
    hide(copy);
    return copy;
}

static void the_values_of_secret_names_are_hidden(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"app --password hunter2 --steps 5", "app --password * --steps 5"},
        {"app --api-key=abc -n 2", "app --api-key=* -n 2"},
        {"env HF_TOKEN=abc AWS_SECRET_ACCESS_KEY=d app",
         "env HF_TOKEN=* AWS_SECRET_ACCESS_KEY=* app"},
        {"app +wandb.apiKey=abc dbPass=d", "app +wandb.apiKey=* dbPass=*"},
        {"app --token 'a b'\\''c' --next", "app --token '*' --next"},
        {"app --token -abc", "app --token *"},
        {"app --dbpass a --passcode b", "app --dbpass * --passcode *"},
        {"app --opts MODEL.API_KEY a --set wandb_api_key b",
         "app --opts MODEL.API_KEY * --set wandb_api_key *"},
        {"app 'cfg[password]=a' '<password>b</password>'", "app 'cfg[password]=*' '<password>*'"},
        {"app --proxy me:a@proxy:3128 https://me:b@h", "app --proxy me:*@proxy:3128 https://*@h"},
        {"app jdbc:oracle:thin:me/a@db https%3A%2F%2Fme%3Ab%40h", "app jdbc:*@db https%3A*%40h"},
        {"app '{\"secret\": \"abc\", \"n\": 1}' last", "app '{\"secret\":*' last"},
        {"sh -c 'app --token abc; echo done'", "sh -c 'app --token *'"},
        {"curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization:*' x"}};
    for (size_t i = 0; i < RS_COUNT_OF(cases); i++)
        assert_text(hidden(rs_hide_command_secrets, cases[i][0]), cases[i][1]);
}

static void ordinary_arguments_stay(void **state) {
    (void)state;
    static const char *const lines[] = {
        "train --max-tokens 512 --tokenizer gpt2 --num-key-value-heads 8 --bypass 1",
        "train --use-auth-token --epochs 3",
        "train /data/secret:v2 token 7",
        "fetch https://example.org/a@b?page=2",
        "app '' --token",
        "scp server.key me@host:folder"};
    for (size_t i = 0; i < RS_COUNT_OF(lines); i++)
        assert_text(hidden(rs_hide_command_secrets, lines[i]), lines[i]);
}

static void credentials_leave_a_url(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"get https://me:pw@example.org/x", "get https://*@example.org/x"},
        {"https://abc@example.org", "https://*@example.org"},
        {"s3://id:a/b@c@bucket/x", "s3://*@bucket/x"},
        {"https://example.org/?v=1&sig=abc&n=2", "https://example.org/?v=1&sig=*&n=2"},
        {"https://h/x;jsessionid=a?auth[token]=b&n=2", "https://h/x;jsessionid=*&n=2"},
        {"a://u:p@h,b://u:p@h", "a://*@h"}};
    for (size_t i = 0; i < RS_COUNT_OF(cases); i++)
        assert_text(hidden(rs_hide_url_secrets, cases[i][0]), cases[i][1]);
}

/* Under a sanitizer, this also finds any step outside the text. */
static void any_text_only_shrinks(void **state) {
    (void)state;
    static const char *const pieces[] = {"--token", "key", "=",     ":",    "://", "@",
                                         " ",       "'",   "'\\''", "\"",   "\\",  "?",
                                         "&",       "/",   "x",     "\xff", "%3A", "%40"};
    for (int round = 0; round < 20000; round++) {
        char line[128] = "", *end = line;
        for (int64_t left = random_below(16); left > 0; left--)
            end = stpcpy(end, pieces[random_below(RS_COUNT_OF(pieces))]);
        char *result = hidden(rs_hide_command_secrets, line);
        assert_true(strlen(result) <= strlen(line));
        free(result);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_values_of_secret_names_are_hidden),
                                       cmocka_unit_test(ordinary_arguments_stay),
                                       cmocka_unit_test(credentials_leave_a_url),
                                       cmocka_unit_test(any_text_only_shrinks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
