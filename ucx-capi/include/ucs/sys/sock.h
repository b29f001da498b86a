/* Socket addresses as text. */

#ifndef UCX_RS_UCS_SYS_SOCK_H
#define UCX_RS_UCS_SYS_SOCK_H

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_SOCKADDR_STRING_LEN 60

const char *ucs_sockaddr_str(const struct sockaddr *address, char *text, size_t room);

END_C_DECLS

#endif
