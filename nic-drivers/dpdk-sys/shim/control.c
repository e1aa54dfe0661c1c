/* Starts the EAL, and opens, describes and closes ports. Errors are negative errno values. */
#include "shim.h"

#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_flow.h>

#define DESCRIPTORS 1024
#define POOL_CACHE 256
/* A queue's two rings, its inbox, its cache and its bursts in hand all fit. */
#define MBUFS_PER_QUEUE 4096

_Thread_local struct muslin_log *muslin_capture;

void muslin_capture_log(struct muslin_log *log)
{
	muslin_capture = log;
}

static ssize_t write_log(void *cookie __rte_unused, const char *text, size_t len)
{
	struct muslin_log *log = muslin_capture;

	if (!log)
		return fwrite(text, 1, len, stderr);
	size_t kept = RTE_MIN(len, sizeof(log->text) - log->len);

	memcpy(log->text + log->len, text, kept);
	log->len += kept;
	return len;
}

bool muslin_eal_running(void)
{
	return rte_lcore_count() > 0;
}

int muslin_eal_start(char *pci_device)
{
	char lcores[32];
	char *argv[16] = { "muslin", lcores, "--no-telemetry", "--log-level=warning" };
	int argc = 4;

	/* One lcore, so no workers, on a processor that the caller may use. */
	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	if (pci_device) {
		/* An allow list keeps the EAL from every other PCI device, now and later. */
		argv[argc++] = "--in-memory";
		argv[argc++] = "-a";
		argv[argc++] = pci_device;
	} else {
		argv[argc++] = "--no-pci";
		argv[argc++] = "--no-huge";
		argv[argc++] = "--no-shconf";
		argv[argc++] = "-m512";
	}

	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_log });

	if (!stream)
		return -errno;
	setvbuf(stream, NULL, _IONBF, 0);
	rte_openlog_stream(stream);

	/*
	 * The EAL's threads inherit this mask, and must take none of the application's signals. Faults
	 * stay open: the EAL catches SIGBUS to learn that a hugepage is not to be had.
	 */
	sigset_t blocked, own;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_BLOCK, &blocked, &own);
	int result = rte_eal_init(argc, argv) < 0 ? -rte_errno : 0;

	pthread_sigmask(SIG_SETMASK, &own, NULL);
	return result;
}

int muslin_probe(const char *device)
{
	return rte_dev_probe(device);
}

int muslin_find_port(const char *name)
{
	uint16_t port;

	return rte_eth_dev_get_port_by_name(name, &port) == 0 ? port : -ENODEV;
}

int muslin_configure(struct muslin_queue *q, const struct muslin_port_config *config)
{
	struct rte_eth_conf conf = { .rxmode.mtu = config->mtu };
	struct rte_eth_dev_info info;
	uint16_t rx = DESCRIPTORS, tx = DESCRIPTORS;
	int socket = rte_eth_dev_socket_id(q->port);
	char name[RTE_MEMPOOL_NAMESIZE];
	int error;

	if ((error = rte_eth_dev_info_get(q->port, &info)))
		return error;
	if (config->offload) {
		conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
		conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	}
	/* Frames that no flow rule steers are at least spread, so that no queue redirects all. */
	if (config->queues > 1 && info.flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_UDP) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_NONFRAG_IPV4_UDP;
	}
	if ((error = rte_eth_dev_configure(q->port, config->queues, config->queues, &conf)) ||
	    (error = rte_eth_dev_adjust_nb_rx_tx_desc(q->port, &rx, &tx)))
		return error;

	/* Without hugepages, all memory counts as the first node's. */
	if (!rte_eal_has_hugepages())
		socket = SOCKET_ID_ANY;
	snprintf(name, sizeof(name), "muslin-%u", q->port);
	q->pool = rte_pktmbuf_pool_create(name, MBUFS_PER_QUEUE * config->queues - 1, POOL_CACHE, 0,
					  RTE_PKTMBUF_HEADROOM + config->frame_room, socket);
	if (!q->pool)
		return -rte_errno;
	for (uint16_t queue = 0; queue < config->queues; queue++) {
		if ((error = rte_eth_rx_queue_setup(q->port, queue, rx, socket, NULL, q->pool)) ||
		    (error = rte_eth_tx_queue_setup(q->port, queue, tx, socket, NULL)))
			return error;
	}
	return muslin_divert_tap_signal(&info);
}

bool muslin_steer(const struct muslin_queue *q, uint16_t udp_port)
{
	const struct rte_flow_item_udp spec = { .hdr.dst_port = rte_cpu_to_be_16(udp_port) };
	const struct rte_flow_item_udp mask = { .hdr.dst_port = UINT16_MAX };
	const struct rte_flow_item pattern[] = {
		{ .type = RTE_FLOW_ITEM_TYPE_ETH },
		{ .type = RTE_FLOW_ITEM_TYPE_IPV4 },
		{ .type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &spec, .mask = &mask },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
	};
	const struct rte_flow_action_queue queue = { .index = q->queue };
	const struct rte_flow_action actions[] = {
		{ .type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue },
		{ .type = RTE_FLOW_ACTION_TYPE_END },
	};
	const struct rte_flow_attr ingress = { .ingress = 1 };
	struct rte_flow_error error;

	/* Closing the port removes the rule. */
	return rte_flow_create(q->port, &ingress, pattern, actions, &error) != NULL;
}

static void stop(uint16_t port)
{
	/* Stopping a stopped port only logs that it is, which would hide why a start failed. */
	struct muslin_log *log = muslin_capture, ignored = { 0 };

	if (atomic_exchange(&muslin_ports[port].running, false))
		muslin_wait_for_bursts();
	muslin_capture = &ignored;
	rte_eth_dev_stop(port);
	muslin_capture = log;
}

static int restart(uint16_t port)
{
	stop(port);
	int error = rte_eth_dev_start(port);

	atomic_store(&muslin_ports[port].running, !error);
	return error;
}

int muslin_start(uint16_t port)
{
	return muslin_run_serialised(restart, port);
}

static int stop_and_close(uint16_t port)
{
	stop(port);
	return rte_eth_dev_close(port);
}

void muslin_close(const struct muslin_queue *q)
{
	struct rte_eth_dev_info info;

	/* A port that stays open may still write to its mbufs, so then the pool stays too. */
	if (rte_eth_dev_info_get(q->port, &info) || muslin_run_serialised(stop_and_close, q->port))
		return;
	rte_dev_remove(info.device);
	rte_mempool_free(q->pool);
}

/* Asks about the kernel interface under an af_packet port, whose driver ignores its state. */
static bool ask_kernel(uint16_t port, unsigned long request, struct ifreq *answer)
{
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(port, &info) || strcmp(info.driver_name, "net_af_packet") ||
	    !if_indextoname(info.if_index, answer->ifr_name))
		return false;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	bool answered = ioctl(fd, request, answer) == 0;

	close(fd);
	return answered;
}

int muslin_describe(const struct muslin_queue *q, struct muslin_queue_info *out)
{
	struct rte_eth_dev_info info;
	struct rte_eth_conf conf;
	struct rte_eth_rxq_info ring;
	struct rte_ether_addr mac;
	struct ifreq kernel;
	int error;

	if ((error = rte_eth_dev_info_get(q->port, &info)) ||
	    (error = rte_eth_dev_conf_get(q->port, &conf)) ||
	    (error = rte_eth_dev_get_mtu(q->port, &out->mtu)) ||
	    (error = rte_eth_macaddr_get(q->port, &mac)))
		return error;
	if (q->queue >= info.nb_rx_queues || q->queue >= info.nb_tx_queues)
		return -ERANGE;
	if (ask_kernel(q->port, SIOCGIFMTU, &kernel) && kernel.ifr_mtu < out->mtu)
		out->mtu = kernel.ifr_mtu;

	uint16_t room = rte_pktmbuf_data_room_size(q->pool);

	memcpy(out->mac, mac.addr_bytes, sizeof(out->mac));
	out->pool_size = q->pool->size;
	out->frame_room = room > RTE_PKTMBUF_HEADROOM ? room - RTE_PKTMBUF_HEADROOM : 0;
	out->descriptors = rte_eth_rx_queue_info_get(q->port, q->queue, &ring) ? 0 : ring.nb_desc;
	out->offload = conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	return 0;
}

bool muslin_link_up(uint16_t port)
{
	struct rte_eth_link link;
	struct ifreq kernel;

	if (ask_kernel(port, SIOCGIFFLAGS, &kernel))
		return kernel.ifr_flags & IFF_RUNNING;
	return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

struct muslin_drops muslin_drops(uint16_t port)
{
	struct rte_eth_stats stats = { 0 };

	rte_eth_stats_get(port, &stats);
	return (struct muslin_drops){ stats.imissed + stats.rx_nombuf, stats.ierrors, stats.oerrors };
}
