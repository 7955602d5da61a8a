"""An Unbound module that refuses the queries that would pass a block, whatever the zone file says.

Unbound looks for a policy zone's wildcards in the query's class, so it finds none for class ANY, and
then asks upstream in class IN. And no record can cover a name under the zone's longest wildcard,
such as DATA.*.*.[...].*.example.com. Ordinary clients send neither kind of query.

Unbound calls these functions by name, and only for queries that its cache can't answer.
"""

import unboundmodule as unbound

STAR_LABEL = b"\x01*"  # in wire format


def operate(module, event, state, _):
    is_new = event in (unbound.MODULE_EVENT_NEW, unbound.MODULE_EVENT_PASS)
    if not is_new:
        state.ext_state[module] = unbound.MODULE_FINISHED
    elif is_unblockable(state.qinfo):
        state.return_rcode = unbound.RCODE_REFUSED
        state.ext_state[module] = unbound.MODULE_FINISHED
    else:
        state.ext_state[module] = unbound.MODULE_WAIT_MODULE
    return True


def is_unblockable(question):
    is_under_a_star = STAR_LABEL in question.qname[1:]
    return question.qclass == unbound.RR_CLASS_ANY or is_under_a_star


def init_standard(*_):
    return True


def inform_super(*_):
    return True


def deinit(*_):
    return True
