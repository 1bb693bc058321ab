/* Appends to a file that many processes share. Both return 0, or an errno. */
#pragma once

/* Makes the file if need be. */
int append_check(const char *path);

/* Adds the text and a newline, in one piece. */
int append_line(const char *path, const char *text);
