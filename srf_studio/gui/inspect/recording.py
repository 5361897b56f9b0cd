"""Memory-bounded storage for the iterations of a run."""

from srf_studio.restore.progress import ProgressUpdate

DEFAULT_MAX_BYTES = 256 << 20
_MAX_ITERATION_COUNT = 500  # Roughly the width of a slider in pixels.


class IterationRecording:
    """Progress updates, decimated by a factor of 2 whenever they exceed `max_bytes`.

    The first and latest iteration of each region are always retained. Inpainting solves groups
    of holes sequentially, so iterations are counted per region.
    """

    def __init__(self, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._stride = 1
        self._tracks: list[dict[int, ProgressUpdate]] = []

    def add_update(self, update: ProgressUpdate) -> None:
        if not self._tracks or self._tracks[-1][1].region != update.region:
            self._tracks.append({})
        track = self._tracks[-1]
        track[max(track, default=0) + 1] = update
        self._decimate_tracks()
        while len(track) > _MAX_ITERATION_COUNT or (
            self.byte_count > self._max_bytes and any(len(other) > 2 for other in self._tracks)
        ):
            self._stride *= 2
            self._decimate_tracks()

    def _decimate_tracks(self) -> None:
        for track in self._tracks:
            for iteration in list(track)[:-1]:
                if (iteration - 1) % self._stride:
                    del track[iteration]

    @property
    def iterations(self) -> list[int]:
        return sorted({iteration for track in self._tracks for iteration in track})

    def get_updates_at(self, iteration: int) -> list[ProgressUpdate]:
        """Return, for each region, the latest recorded update at or before `iteration`."""
        return [
            track[max(recorded for recorded in track if recorded <= iteration)]
            for track in self._tracks
        ]

    @property
    def updates(self) -> list[ProgressUpdate]:
        return [update for track in self._tracks for update in track.values()]

    @property
    def latest_updates(self) -> list[ProgressUpdate]:
        return [track[max(track)] for track in self._tracks]

    @property
    def byte_count(self) -> int:
        return sum(
            array.nbytes
            for update in self.updates
            for array in (update.estimate, *update.maps.values())
        )
