/* What /sys says about the host's RDMA adapters. */
#pragma once

/* UCX is made for NVIDIA's adapters. The other makers write providers for libfabric. */
enum adapter_maker { ADAPTER_NONE, ADAPTER_OTHER, ADAPTER_NVIDIA };

/* The last of those that has an active port here. */
enum adapter_maker hardware_find_adapter(void);

/* From the calling thread's CPUs to a PCI device. It is the same for all if the thread spans NUMA nodes. */
int hardware_distance_to(const char *pci_address);
