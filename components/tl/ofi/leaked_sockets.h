/* The TCP provider never closes a connection that it has accepted, but whose request it has not
 * read when its endpoint closes. Such a socket is then the only one left in the provider's epoll
 * sets. */
#pragma once

typedef struct leaked_socket leaked_socket_t;

void leaked_sockets_find(int set, leaked_socket_t **sockets); /* after the endpoint has closed */
void leaked_sockets_close(leaked_socket_t *sockets);          /* after all else has */
