//! Placing labels beside their dots so that none covers another, or a dot.

pub(super) type Pixel = (i32, i32);

const DOT_RADIUS: i32 = 7;

#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub(super) corner: Pixel,
    pub(super) size: Pixel,
}

impl Area {
    fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: i32, a_size: i32, b: i32, b_size: i32| a < b + b_size && b < a + a_size;
        meet(self.corner.0, self.size.0, other.corner.0, other.size.0)
            && meet(self.corner.1, self.size.1, other.corner.1, other.size.1)
    }

    /// Its nearest point to `pixel`.
    pub(super) fn nearest(&self, (x, y): Pixel) -> Pixel {
        let Self { corner: (left, top), size: (width, height) } = *self;
        (x.clamp(left, left + width), y.clamp(top, top + height))
    }
}

/// For each dot and the size of its label, the nearest free place within `bounds`.
pub(super) fn place(labels: &[(Pixel, Pixel)], bounds: Area) -> Vec<Area> {
    let dot = |&((x, y), _): &(Pixel, Pixel)| Area {
        corner: (x - DOT_RADIUS, y - DOT_RADIUS),
        size: (2 * DOT_RADIUS, 2 * DOT_RADIUS),
    };
    let mut taken: Vec<Area> = labels.iter().map(dot).collect();
    for &((x, y), size @ (width, height)) in labels {
        let around = |step: i32| {
            let (gap, rise) = (DOT_RADIUS + 2 + 2 * step, 5 * step);
            let sides = [x + gap, x - gap - width];
            let corners = [-rise, rise].map(|rise| sides.map(|left| (left, y - height / 2 + rise)));
            corners.into_iter().flatten().map(move |corner| Area { corner, size })
        };
        let is_inside = |area: &Area| {
            let (left, top) = area.corner;
            [area.corner, (left + width, top + height)].iter().all(|&it| bounds.nearest(it) == it)
        };
        let is_free = |area: &Area| is_inside(area) && !taken.iter().any(|it| it.overlaps(area));
        let free = (0..bounds.size.1 / 5).flat_map(around).find(is_free);
        taken.push(free.unwrap_or(Area { corner: (x, y), size }));
    }
    taken.split_off(labels.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labels_of_one_spot_all_get_places_of_their_own() {
        let bounds = Area { corner: (0, 0), size: (400, 300) };
        let places = place(&[((390, 10), (80, 16)); 12], bounds);
        for (index, area) in places.iter().enumerate() {
            assert!(area.corner.0 + 80 <= 400 && area.corner.1 >= 0);
            assert!(!places[..index].iter().any(|other| other.overlaps(area)));
        }
    }
}
