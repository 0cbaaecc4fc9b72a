/*
 * The unsupported calls that take a device or one of its objects. Without these stubs, the code of
 * libibverbs or of a provider would run on our objects. No stub reads its arguments, so none
 * declares them.
 */
#include <errno.h>
#include <stddef.h>

#define REFUSE(type, name, result)                                                                 \
    __attribute__((visibility("default"))) type name(void);                                        \
    type name(void)                                                                                \
    {                                                                                              \
        errno = EOPNOTSUPP;                                                                        \
        return result;                                                                             \
    }

REFUSE(void *, ibv_import_device, NULL)
REFUSE(void *, ibv_import_dm, NULL)
REFUSE(void *, ibv_import_mr, NULL)
REFUSE(void *, ibv_import_pd, NULL)
REFUSE(void *, ibv_reg_dmabuf_mr, NULL)
REFUSE(void *, mlx5dv_open_device, NULL)
REFUSE(void, ibv_unimport_dm, )
REFUSE(void, ibv_unimport_mr, )
REFUSE(void, ibv_unimport_pd, )
REFUSE(int, ibv_query_ece, EOPNOTSUPP)
REFUSE(int, ibv_set_ece, EOPNOTSUPP)
REFUSE(int, ibv_query_qp_data_in_order, 0)
REFUSE(int, ibv_resolve_eth_l2_from_gid, -EOPNOTSUPP)
REFUSE(int, efadv_query_device, EOPNOTSUPP)
REFUSE(int, mlx4dv_query_device, EOPNOTSUPP)
REFUSE(int, mlx5dv_query_device, EOPNOTSUPP)
REFUSE(int, mlx5dv_is_supported, 0)
REFUSE(int, rdma_get_remote_ece, -1)
REFUSE(int, rdma_reject_ece, -1)
REFUSE(int, rdma_set_local_ece, -1)
REFUSE(int, rsocket, -1)
