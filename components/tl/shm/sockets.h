/* Unix sockets with abstract names, which leave nothing in the file system. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef struct {
    uint64_t random[2];
} socket_name_t;

typedef struct {
    struct sockaddr_un address;
    socklen_t length;
} unix_address_t;

/* Each type of socket has names of its own, so two types may take the same one. */
unix_address_t unix_address_of(socket_name_t name);

/* A non-blocking socket that `attach`, bind or connect, has given that name; or -1, with errno. */
int open_socket(int type, socket_name_t name,
                int (*attach)(int, __CONST_SOCKADDR_ARG, socklen_t length));

/* sendmsg and recvmsg, with a descriptor that may be -1. */
ssize_t send_with(int socket, struct iovec *parts, size_t count, int descriptor);
ssize_t receive_with(int socket, struct iovec *parts, size_t count, int *descriptor);
