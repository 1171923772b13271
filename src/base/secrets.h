/* Takes secrets out of text that others may come to read. Both work in place, and put a star where
 * a secret stood. Any thread. */
#pragma once

/* The user and password of each URL, and the values in its query whose names say that they are
 * secret. */
void rs_hide_url_secrets(char *text);

/* Also the values of all other such names, as in --api-key=X, --password X, HF_TOKEN=X and
 * {"secret": "X"}. `line` is a command whose arguments rs_text_shell_word() has quoted. */
void rs_hide_command_secrets(char *line);
