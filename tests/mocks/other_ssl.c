/* Another TLS library, whose symbols have OpenSSL's names and no version, as BoringSSL's do. */
#include <stdlib.h>

#define ABORTS(name)                                                                               \
    __attribute__((visibility("default"))) void name(void);                                        \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

ABORTS(ERR_get_error)
ABORTS(EVP_CIPHER_CTX_new)
ABORTS(SSL_new)
