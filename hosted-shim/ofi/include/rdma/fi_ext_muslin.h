/* The muslin provider's extensions to libfabric. */
#ifndef FI_EXT_MUSLIN_H
#define FI_EXT_MUSLIN_H

#include <rdma/fi_endpoint.h>

/*
 * A size_t option at level FI_OPT_ENDPOINT: a power of two up to 4096, and 1 by default. Each
 * message in a multi-receive buffer posted afterwards starts at a multiple of that address.
 */
#define FI_OPT_MIN_MSG_ALIGNMENT (-(0x515 << 16))

#endif
