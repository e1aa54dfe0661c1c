/* What the shim shares with Rust. src/lib.rs mirrors and documents each type and function. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <rte_ethdev.h>

#define MUSLIN_BURST 32
#define MUSLIN_MAX_QUEUES 32

struct muslin_queue {
	struct rte_mempool *pool;
	uint16_t port;
	uint16_t queue;
	bool private_pool;
};

struct muslin_view {
	uint8_t *data;
	uint16_t len;
	uint8_t ip_offset;
	bool checksum_verified;
	bool chained;
};

struct muslin_port_config {
	uint16_t queues;
	uint16_t mtu;
	uint16_t frame_room;
	bool offload;
};

struct muslin_queue_info {
	uint32_t pool_size;
	uint16_t mtu;
	uint16_t frame_room;
	uint16_t descriptors;
	uint8_t mac[6];
	bool offload;
};

struct muslin_drops {
	uint64_t missed;
	uint64_t receive_errors;
	uint64_t send_errors;
};

struct muslin_log {
	size_t len;
	char text[1024];
};

/* Where this thread's DPDK messages go instead of stderr, if anywhere. */
extern _Thread_local struct muslin_log *muslin_capture;

/* Odd while a burst runs on a queue that muslin opened. Only the queue's user writes it. */
struct muslin_epoch {
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_uint value;
};

struct muslin_port {
	/* A stopped port must not be polled, so bursts do nothing while this is false. */
	atomic_bool running;
	/* Nor must a memif whose link is down; memif.c says why. Set before `running`. */
	bool is_memif;
	struct muslin_epoch epochs[MUSLIN_MAX_QUEUES];
};
extern struct muslin_port muslin_ports[RTE_MAX_ETHPORTS] __attribute__((visibility("hidden")));

/* Returns once every burst that was under way has ended. */
void muslin_wait_for_bursts(void);

/* If the port is a tap, sends its signal to a thread of the shim's. */
int muslin_divert_tap_signal(const struct rte_eth_dev_info *info);

/* Runs `job` on a port, on the interrupt thread if the port is a memif. */
int muslin_run_serialised(int (*job)(uint16_t), uint16_t port);
