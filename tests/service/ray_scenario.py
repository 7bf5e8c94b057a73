"""Trains on a two-node Ray cluster, and kills one node on the way. test_ray.py runs it in a network of its own."""

import json
import os
import subprocess
import sys
import time

import psutil


def main(arguments):
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    quick_verdict = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_timeout_ms": 5000}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False, "_system_config": quick_verdict})
    try:
        doomed = cluster.add_node(**node)
        command = [sys.executable, "-m", "trainer"]
        trainer = subprocess.Popen([*command, "serve", "--ray", cluster.address, "--workers", "2", *arguments])

        def wait_until(condition):
            while trainer.poll() is None:
                answer = subprocess.run([*command, "status", "run", "--json"], capture_output=True)
                if not answer.returncode and (status := json.loads(answer.stdout))["behaviors"] and condition(status):
                    return status
                time.sleep(0.5)
            sys.exit("the trainer ended early")

        wait_until(lambda status: status["games"] == 2)
        raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
        for process in [raylet, *raylet.children()]:
            process.kill()
        step = wait_until(lambda status: status["games"] == 1)["behaviors"]["Duel"]["step"]
        cluster.add_node(**node)
        wait_until(lambda status: status["games"] == 2 and status["behaviors"]["Duel"]["step"] > step + 3000)
        subprocess.run([*command, "stop", "run"], check=True)
        sys.exit(trainer.wait())
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1:])
