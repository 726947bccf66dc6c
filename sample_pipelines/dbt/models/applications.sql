-- Synthetic. Every group has the same credit and repays equally often, but C lives in the north.
select
    n as applicant,
    case when n % 10 < 6 then 'A' when n % 10 < 8 then 'B' else 'C' end as race,
    n % 10 >= 8 as north,
    n % 101 as credit,
    n % 101 + n % 7 * 5 > 45 as repaid
from generate_series(1, 7070) as numbers (n)
